"""Raw tables: column types, encoding and scaling."""
