"""What every store that holds users' texts needs in order to erase them."""
