"""Reading a practitioner's own table. `table.read_table` is the way in; `options` loads without pandas."""
