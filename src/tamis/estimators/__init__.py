"""scikit-learn adapters over the sketches; the only part that imports scikit-learn."""
