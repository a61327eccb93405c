"""Changes of tone: tables that pixels are looked up in, and what those tables are made from."""
