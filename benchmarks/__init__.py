"""TableFeatures-by-side measurements. Each checks the answers before it times anything. See docs/performance.md."""
