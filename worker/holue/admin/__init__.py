"""What admins and operators do: edit galleries, tune, erase, and check an installation."""
