"""The Parquet store: schemas, checkpoints, publishing and the reply cache."""
