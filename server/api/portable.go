package api

// NoteTrailer is the HTTP trailer that has each of an export's notes, percent-encoded.
const NoteTrailer = "Drover-Note"
