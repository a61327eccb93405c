"""The filters, a module for each family."""
