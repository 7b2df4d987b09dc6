"""Files, databases and terminal text. Nothing here knows of scenarios."""
