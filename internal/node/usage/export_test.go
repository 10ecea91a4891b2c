package usage

var CheckAccess = checkAccess
