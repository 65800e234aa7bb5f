package server

import "net/http"

// Peers returns the handler for the other nodes of a cluster. It takes their word
// for who is calling, so serve it only to authenticated nodes.
func (s *Server) Peers() http.Handler { return s }
