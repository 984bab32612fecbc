"""What a result is shown as: tables, outlines, paintings and charts."""
