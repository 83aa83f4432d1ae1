"""What a table's own values give cause to doubt."""
