"""What is written down: certificates, model files, and their verification."""
