"""What both engines share of previewing, judging and undoing changes to the schema."""
