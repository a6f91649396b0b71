"""The networks of Shao 2019. They take the raw frame, and so belong to the probe that they learned."""
