"""From one table or one set of labelings to partitions, validity indices, profiles and a model."""
