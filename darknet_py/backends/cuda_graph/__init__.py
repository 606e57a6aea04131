"""Records GPU work once and replays it, which saves launching each kernel."""
