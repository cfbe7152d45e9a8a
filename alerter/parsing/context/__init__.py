"""What a line reports, given the lines before it. Start at `line_context`."""
