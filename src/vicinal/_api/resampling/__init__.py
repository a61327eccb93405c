"""The functions that put an image on another grid."""
