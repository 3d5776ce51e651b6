# Rules for a custom resource whose `spec` has this schema and this value.
schema:
  type: object
  properties:
    count: {type: integer}
    ratio: {type: number}
    flag: {type: boolean}
    name: {type: string, maxLength: 40}
    mode: {type: string, enum: [Fast, Careful]}
    text: {type: string}
    unset: {type: string, maxLength: 10}
    nothing: {type: string, maxLength: 10, nullable: true}
    port: {x-kubernetes-int-or-string: true}
    share: {x-kubernetes-int-or-string: true, maxLength: 8}
    since: {type: string, format: date-time}
    day: {type: string, format: date}
    wait: {type: string, format: duration}
    blob: {type: string, format: byte, maxLength: 40}
    namespace: {type: string, maxLength: 10}
    x-y.z/w: {type: integer}
    a__b: {type: integer}
    free: {type: object, x-kubernetes-preserve-unknown-fields: true}
    untyped: {x-kubernetes-preserve-unknown-fields: true}
    numbers: {type: array, maxItems: 20, items: {type: integer}}
    many: {type: array, items: {type: integer}}
    words: {type: array, maxItems: 10, items: {type: string, maxLength: 30}}
    tags: {type: array, maxItems: 5, x-kubernetes-list-type: set, items: {type: string, maxLength: 5}}
    labels: {type: object, maxProperties: 8, additionalProperties: {type: string, maxLength: 20}}
    ports:
      type: array
      maxItems: 16
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [name]
      items:
        type: object
        required: [name]
        properties: {name: {type: string, maxLength: 15}, number: {type: integer}}
    template:
      type: object
      x-kubernetes-embedded-resource: true
      x-kubernetes-preserve-unknown-fields: true
value:
  count: 3
  ratio: 2
  flag: true
  name: web-1
  mode: Fast
  text: some text
  nothing: null
  port: 80
  share: 50%
  since: "2024-02-29T23:30:00.5+01:00"
  day: "2024-03-01"
  wait: 1h30m
  blob: aGk=
  namespace: prod
  x-y.z/w: 1
  a__b: 2
  free: {a: 1}
  numbers: [3, 1, 2]
  many: [1]
  words: [a, bb, ccc]
  tags: [p, q]
  labels: {app: web, example.com/tier: front}
  ports: [{name: http, number: 80}, {name: https}]
  template: {apiVersion: v1, kind: Pod, metadata: {name: p}}
holding: |
  self.count == 3 && self.ratio == 2.0 && self.flag && type(self.ratio) == double
  self.count < 3.5 && 1u < 2 && self.ratio >= 2 && dyn(1) == 1.0 && dyn(1) != true
  7 / 2 == 3 && -7 / 2 == -3 && -7 % 2 == -1 && 7 % -2 == 1 && 7u - 2u == 5u && 1.0 / 0.0 > 1e308
  has(self.name) && !has(self.unset) && !has(self.nothing) && has(self.labels.app)
  self.__namespace__ == 'prod' && self.x__dash__y__dot__z__slash__w + self.a__underscores__b == 3
  self.namespace.contains('ro')
  self.port == 80 && type(self.port) == int && type(self.share) == string
  type(self.share) == string ? self.share.endsWith('%') : self.share > 0
  self.since == timestamp('2024-02-29T22:30:00.5Z') && self.day - self.since < self.wait
  self.since.getHours() == 22 && self.since.getDate('+02:00') == 1 && self.day.getDayOfWeek() == 5
  self.since.getMonth() == 1 && self.since.getDayOfYear() == 59 && self.since.getMilliseconds() == 500
  self.wait.getMinutes() == 90 && string(self.wait) == '5400s' && duration('1ns') > duration('0s')
  string(timestamp(0) + duration('1.5s')) == '1970-01-01T00:00:01.5Z' && int(self.day) == 1709251200
  self.blob == b'hi' && string(self.blob) == 'hi' && size(bytes('é')) == 2 && size('é') == 1
  int('-12') == -12 && uint(2.9) == 2u && double('1e3') == 1000.0 && bool('True') && int(-2.9) == -2
  string(1.5) == '1.5' && string(2.0) == '2' && string(1e6) == '1e+06' && string(0.00001) == '1e-05'
  self.template.kind == 'Pod' && self.template.metadata.name == 'p' && has(self.free)
  self.numbers[0] == 3 && [7, 8][dyn(1.0)] == 8 && 2 in self.numbers && 'app' in self.labels && !('x' in self.labels)
  self.labels['example.com/tier'].startsWith('fr') && self.labels.app.size() == 3
  self.labels.all(k, k.matches('^[a-z./]+$') && self.labels[k].matches('^[a-z]+$'))
  self.tags == ['q', 'p'] && self.numbers != [1, 2, 3] && (self.tags + ['p', 'r']).size() == 3
  self.ports == [self.ports[1], self.ports[0]] && (self.ports + self.ports).size() == 2
  self.ports.all(p, self.ports.exists_one(q, p.name == q.name))
  self.ports.exists(p, p.number == 80) && !self.ports.all(p, p.number == 81)
  self.ports.filter(p, has(p.number)).map(p, p.name).all(n, n.contains('tt'))
  self.numbers.map(n, n > 1, n * 2) == [6, 4] && [] + self.numbers == self.numbers
  self.many.all(n, n > 0)
  self.words.all(i, w, size(w) == i + 1) && self.labels.exists(k, v, k == 'app' && v == 'web')
  self.words.existsOne(i, w, i == 1) && self.words.transformList(i, w, i > 0, i) == [1, 2]
  self.labels.transformMap(k, v, size(v))['app'] == 3
  self.words.transformMapEntry(i, w, {w: i}) == {'a': 0, 'bb': 1, 'ccc': 2}
  self.unset == 'x' || true
  !(self.unset == 'x' && false)
  self.?unset.orValue('d') == 'd' && self.?name.hasValue() && self.?name == optional.of('web-1')
  dyn(self.name).orValue('d') == 'web-1'
  self.labels[?'no'].or(self.labels[?'app']).value() == 'web' && !self.numbers[?9].hasValue()
  self.?template.metadata.name.orValue('') == 'p' && !optional.ofNonZeroValue('').hasValue()
  self.?name.optMap(n, size(n)).value() == 5 && !self.?unset.optFlatMap(n, self.?name).hasValue()
  [?self.?unset, ?self.?name] == ['web-1'] && {?'a': self.?unset}.size() == 0
  self.numbers.first().value() == 3 && self.numbers.last() == optional.of(2)
  optional.unwrap([optional.of(1), optional.none()]) == [1]
  self.numbers.sum() == 6 && self.numbers.min() == 1 && self.words.max() == 'ccc'
  self.words.isSorted() && !self.numbers.isSorted() && self.words.indexOf('bb') == 1
  [1, 2, 1].lastIndexOf(1) == 2 && [duration('1s'), duration('2s')].sum() == duration('3s')
  sets.contains(self.numbers, [1]) && sets.equivalent([1, 1], [1]) && !sets.intersects(self.tags, ['z'])
  self.name.find('[0-9]+') == '1' && 'a1b22'.findAll('[0-9]+') == ['1', '22'] && 'é1'.findAll('.', 1) == ['é']
  self.text.matches('^some') && matches('é', '^.$') && 'abc'.find('x') == ''
  self.name.split('-') == ['web', '1'] && 'a b c'.split(' ', 2) == ['a', 'b c'] && 'ab'.split('') == ['a', 'b']
  self.name.split('-').all(part, part.matches('^[a-z0-9]+$'))
  self.name.upperAscii() == 'WEB-1' && 'ÉA'.lowerAscii() == 'Éa' && ' a\n'.trim() == 'a'
  self.name.replace('-', '__').contains('b__') && 'aaa'.replace('a', 'b', 2) == 'bba'
  self.name.substring(1, 3) == 'eb' && self.name.charAt(5) == '' && self.name.indexOf('b', 1) == 2
  'abab'.lastIndexOf('ab') == 2 && 'abab'.lastIndexOf('ab', 1) == 0 && 'ab'.indexOf('') == 0
  self.words.join(',') == 'a,bb,ccc' && strings.quote('a"\n') == '"a\\"\\n"'
  '%s is %d, %.1f%%'.format([self.name, self.count, 2.26]) == 'web-1 is 3, 2.3%'
  '%s %s %x %b'.format([self.words, {'a': 1.5}, 'hi', 5]) == '["a", "bb", "ccc"] {"a":1.500000} 6869 101'
  '%f'.format([1234.5]) == '1,234.500000'
  (self.name + self.mode).size() == 9 && self.mode in ['Fast', 'Careful'] && self.name < 'x'
  url('https://u@Example.com:8443/a b?k=1&k=2&e#f').getQuery() == {'k': ['1', '2'], 'e': ['']}
  url('https://[::1]:80/a b').getHostname() == '::1' && url('https://[::1]:80/').getHost() == '[::1]:80'
  url('/a b').getEscapedPath() == '/a%20b' && url('HTTP://h').getScheme() == 'http' && url('x://h').getPort() == ''
  !isURL('example.com') && !isURL('') && !isURL('https://a:b') && !isURL('http://a b') && isURL('mailto:a')
  isIP('10.0.0.1') && !isIP('010.0.0.1') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && !isIP(self.name)
  ip('::1').isLoopback() && ip('::1').family() == 6 && ip('10.0.0.1').isGlobalUnicast() && ip('0.0.0.0').isUnspecified()
  ip('ff02::1').isLinkLocalMulticast() && ip('169.254.0.1').isLinkLocalUnicast() && !ip.isCanonical('2001:DB8::1')
  cidr('10.0.0.0/8').containsIP('10.1.0.1') && !cidr('10.0.0.0/8').containsIP(ip('::1')) && !isCIDR('10.0.0.0/33')
  cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && cidr('10.1.1.1/8').masked() == cidr('10.0.0.0/8')
  string(cidr('10.1.1.1/8').ip()) == '10.1.1.1' && cidr('::/64').prefixLength() == 64 && type(ip('::1')) == net.IP
  quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(1) == quantity('1.5') && !isQuantity('1K')
  quantity('2k').asInteger() == 2000 && !quantity('1m').isInteger() && sign(quantity('-1')) == -1
  quantity('1').sub(quantity('250m')).asApproximateFloat() == 0.75 && quantity('1').compareTo(quantity('2')) == -1
  semver('1.2.3').isGreaterThan(semver('1.2.3-rc.1')) && semver('1.0.0-2').isLessThan(semver('1.0.0-10'))
  !isSemver('v1.2') && semver('v1.02', true).minor() == 2 && semver('1.0.0+a') == semver('1.0.0+b')
  !format.dns1123Label().validate(self.name).hasValue() && format.dns1035Label().validate('1a').hasValue()
  format.named('uuid').value().validate('x').value() == ['does not match the UUID format']
  !format.dns1123LabelPrefix().validate('web-').hasValue() && !format.named('nope').hasValue()
  !format.date().validate('2024-01-31').hasValue() && format.byte().validate('a').hasValue()
failing:
  self.unset == 'x': "no such key: unset"
  self.labels['no'] == 'x': "no such key: no"
  self.numbers[3] == 1: "index out of bounds: 3"
  self.ports.all(p, p.number == 80): "no such key: number"
  self.count / 0 == 1: division by zero
  self.count % 0 == 1: modulus by zero
  9223372036854775807 + self.count > 0: integer overflow
  uint(-self.count) > 0u: unsigned integer overflow
  self.share > 1: no such overload
  self.port.startsWith('8'): no such overload
  size(self.port) == 2: no such overload
  int(self.name) == 1: type conversion error from 'string' to 'int'
  duration(self.name) > self.wait: type conversion error from 'string' to 'google.protobuf.Duration'
  self.?unset.value() == '': optional.none() dereference
  self.numbers.filter(n, n > 9).min() == 1: min called on empty list
  self.name.substring(9) == '': "index out of range: 9"
  quantity(self.name).isInteger(): quantities must match the regular expression
  url(self.name).getHost() == '': 'URL parse error during conversion from string: parse "web-1": invalid URI for request'
  ip(self.name).family() == 4: IP Address "web-1" parse error during conversion from string
refused:
  self.nope == 1: "1:5: undefined field 'nope'"
  has(self.nope): "1:4: undefined field 'nope'"
  self.?nope.hasValue(): "undefined field 'nope'"
  self.free.a == 1: "1:10: undefined field 'a'"
  self.untyped == 1: "1:5: undefined field 'untyped'"
  self.template.metadata.labels.size() > 0: "1:23: undefined field 'labels'"
  other == 1: "1:1: undeclared reference to 'other' (in container '')"
  self.name.shout(): "1:16: undeclared reference to 'shout' (in container '')"
  self.numbers.sort() == []: "undeclared reference to 'sort'"
  cel.bind(x, 1, x == 1): "undeclared reference to 'cel'"
  self.name.reverse() == '': "undeclared reference to 'reverse'"
  authorizer.path('/').check('get').allowed(): "undeclared reference to 'authorizer'"
  self.count == 'a': "1:12: found no matching overload for '_==_' applied to '(int, string)'"
  self.count == 3.0: "found no matching overload for '_==_' applied to '(int, double)'"
  self.name != null: "found no matching overload for '_!=_' applied to '(string, null)'"
  self.count + 1.0 > 0: "found no matching overload for '_+_' applied to '(int, double)'"
  self.wait > 1: "found no matching overload for '_>_' applied to '(duration, int)'"
  self.count.startsWith('a'): "found no matching overload for 'startsWith' applied to 'int.(string)'"
  self.free == self.template: "found no matching overload for '_==_'"
  self.name in self.numbers: "found no matching overload for '@in' applied to '(string, list(int))'"
  "self.flag ? 1 : 'a'": "found no matching overload for '_?_:_' applied to '(bool, int, string)'"
  self.count && true: "1:5: expected type 'bool' but found 'int'"
  self.numbers.all(n, n): "expected type 'bool' but found 'int'"
  self.count.all(n, true): "expression of type 'int' cannot be range of a comprehension"
  self.name.first == 1: "type 'string' does not support field selection"
  size([1, 'a']) == 2: "1:10: expected type 'int' but found 'string'"
  size([self.port, 1]) == 2: "expected type 'dyn' but found 'int'"
  has(self): "invalid argument to has() macro"
  self.numbers.all(1, true): "argument must be a simple name"
  duration('1 day') > self.wait: "1:10: invalid duration argument"
  timestamp('today') > self.since: "1:11: invalid timestamp argument"
  uint(-1) > 0u: unsigned integer overflow
  int('many') > 0: type conversion error from 'string' to 'int'
  self.labels.`app` == '': "unsupported syntax: '`'"
  self.name.matches('('): "1:19: invalid matches argument"
  self.name.find('(') == '': "error parsing regexp"
  "'%d'.format(['a']) == ''": "error during formatting"
  "'%s %s'.format([1]) == ''": "index 1 out of range"
  self.count ==: "Syntax error"
