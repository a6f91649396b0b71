"""Denoising, training and evaluating on retinal OCT scans."""
