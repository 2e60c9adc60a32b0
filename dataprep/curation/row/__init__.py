"""Steps that judge each row alone. Each module has the name of the option that turns it on."""
