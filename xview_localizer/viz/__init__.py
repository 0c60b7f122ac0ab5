"""Pictures of a match, drawn once for topics and reports alike."""
