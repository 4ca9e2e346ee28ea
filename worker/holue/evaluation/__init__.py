"""`holue evaluate`: how well a gallery decides, and how well it knows when it is wrong."""
