"""Steps that must see all rows before they choose any."""
