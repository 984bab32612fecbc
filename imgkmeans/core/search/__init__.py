"""Finding each point's nearest centre, and the structures that make it quick."""
