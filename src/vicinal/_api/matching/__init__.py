"""Where one image lies in another: a template, or the drift between two frames."""
