"""The reference model. It imports nothing from the product, and reads its data as stored."""
