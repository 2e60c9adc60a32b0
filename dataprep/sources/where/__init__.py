"""--where: an SQL expression over the cells of one input row."""
