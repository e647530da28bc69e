"""The page on which an operator maps fields: sample records in, mappings out. Subclass `view.Picker`."""
