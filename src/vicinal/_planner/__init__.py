"""How to compute a graph: its passes, its tiles, their launches and their memory."""
