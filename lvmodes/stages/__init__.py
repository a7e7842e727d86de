"""The public function of each command: it opens stores, handles reruns and reports progress."""
