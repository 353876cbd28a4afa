"""The workflow, and all that Temporal stores. Open runs outlive a release, so a change here must replay them."""
