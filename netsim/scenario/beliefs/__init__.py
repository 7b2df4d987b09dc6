"""What each centre of a scenario receives and believes, and so where it stops."""
