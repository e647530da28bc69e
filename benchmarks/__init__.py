"""What `./run bench` measures: the product as deployed, each feature beside its peer."""
