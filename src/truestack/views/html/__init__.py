"""The report as one HTML page. bundle.js and bundle.css are built from web/."""
