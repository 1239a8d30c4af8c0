"""What students say, what models answer, and the table of answers that the rules read."""
