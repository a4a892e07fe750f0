"""What a fit returns: inference, explanations, plots and saved files."""
