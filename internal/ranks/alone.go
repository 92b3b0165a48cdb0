//go:build !mpi

package ranks

import "errors"

func join() (*Group, error) {
	return nil, errors.New("this build has no MPI, so each would do all the work; make server builds one that has")
}
