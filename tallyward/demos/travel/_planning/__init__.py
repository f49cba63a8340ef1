"""The planner's steps. All of this is replayed after a crash, so none of it reads a file or a clock."""
