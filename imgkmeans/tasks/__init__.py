"""One short module per public function."""
