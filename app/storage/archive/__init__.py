"""What is kept about DICOM servers: their addresses, what waits to be sent, and what they confirmed."""
