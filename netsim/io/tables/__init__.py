"""The reader of users' table files: columns of numbers, or meters' readings in time."""
