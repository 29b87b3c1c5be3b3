"""Raw tables: what their cells mean, reading them from files, and encoding them."""
