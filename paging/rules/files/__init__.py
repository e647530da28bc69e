"""How the headings and cells of a CSV file or workbook become a source's records."""
