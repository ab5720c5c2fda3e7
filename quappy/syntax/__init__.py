"""Text to statements with source spans. The only user of Lark."""
