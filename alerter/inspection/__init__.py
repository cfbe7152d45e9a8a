"""Looking into a silent job. `probe` collects on each node, `analysis` judges, and `Inspector` is the service."""
