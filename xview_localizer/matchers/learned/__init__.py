"""What the learned matchers share."""
