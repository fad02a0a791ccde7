"""The parts of the Batch tab: asking for a batch, and drawing its fields and rows."""
