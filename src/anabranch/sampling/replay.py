class Replay: pass
