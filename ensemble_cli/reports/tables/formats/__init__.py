"""Output formats: documents as text, Markdown and LaTeX, and score matrices as CSV."""
