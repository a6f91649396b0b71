"""Denoising retinal OCT scans: the semantic autoencoder of Laves 2019, and a faster one."""
