/** Lines in the formats of real programs. `«…»` marks exactly what must be masked. */

export const MARKED_LINES = String.raw`
curl -u deploy:«hunter» https://ci.example/job
curl -fsSLu deploy:«S3cr3t!x» https://ci.example/job
curl -X POST -udeploy:«S3cr3t» https://ci.example/job
curl --user 'ada@example.com/token:«open sesame»' https://a.example
  -u deploy:«x9Kq2mVw» \
machine api.example.com login ada password «swordfish»
  password «swordfish»
password «p@ss!word»
mysql -h db -u root -p«swordfish» app
sshpass -p '«open sesame»' ssh -p 22 host
docker login -u ada -p «swordfish» registry.example
redis-cli -h cache -a «swordfish» ping
sqlcmd -S db -U sa -P «Sw0rd!fish»
openssl pkcs12 -passin pass:«swordfish» -in a.p12
keytool -list -storepass «changeit»
CREATE USER ada IDENTIFIED BY '«open sesame»';
ALTER ROLE ada WITH PASSWORD '«swordfish»';
1700000000.1 [0 127.0.0.1:5] "AUTH" "default" "«swordfish»"
db.internal:5432:app:ada:«swordfish»
dial app:«swordfish»@tcp(db:3306)/app
jdbc:oracle:thin:scott/«tiger»@db:1521/app
POST https://discord.com/api/webhooks/«112233445566778899/x9Kq2mVw7Lp4Rt8z-x9Kq2mVw7Lp4Rt8z» 204
POST https://hooks.slack.com/triggers/«T01/123/x9Kq2mVw7Lp4Rt8zx9Kq2mVw» 200
POST https://chat.example/hooks/«x9kq2mvw7lp4rt8zx9kq2mvw7l» 200
POST https://hooks.zapier.com/hooks/«catch/123456/x9kq2m» 200
GET https://api.telegram.org/bot«1122334455:AAx9Kq2mVw7Lp4Rt8zx9Kq2mVw7Lp4Rt8zx»/getMe
␛[36mpassword␛[0m␛[2m=␛[0m«swordfish» user=ada
␛[01;31m␛[Ktoken␛[m␛[K=«x9Kq2mVw»
\033[1mapi_key\033[0m: «x9Kq2mVw»
token=␛[32m«x9Kq2mVw»␛[0m done
DB_PW=«swordfish» API_KEY_PROD=«x9Kq2mVw7Lp4»
password: «swordfish» was refused
token: «swordfish» for ada
Authorization: «Bearer swordfish» was refused
npm verbose argv "--//registry.example/:_authToken" "«x9Kq2mVw7Lp4»" "whoami"
curl_easy_setopt(hnd, CURLOPT_USERPWD, "«ada:x9Kq2mVw»");
net use /user:ada /password:«Sw0rdfish» id=ada pw=«swordfish»
smtps://ada@example.com:«swordfish»@smtp.example.com:465
open /run/secrets/password: is a directory
spark://CoarseGrainedScheduler@10.0.0.1:7077
<add key="ClearTextPassword" value="«open sesame»" />
POST https://a.webhook.office.com/«webhookb2/1f0e-4c2a@9b7d-4e11/IncomingWebhook/0a1b2c3d4e5f60718293a4b5c6d7e8f9/77aa-4b1c» 200
invalid token: signature has expired
failed to refresh token: context deadline exceeded
could not read password: terminal prompts disabled
authentication: user not found
auth: success, token: refreshed
token: ␛[33mnull␛[39m
Token: Token { kind: ContainerToken, service: db }
docker run -u node:node -p 8080:80 app && mkdir -p dist && ssh -p 2222 host
mysql -u root -p app
git push -u origin:main
password changed
at src/hooks/useAuthenticatedSessionProvider.tsx, .git/hooks/prepare-commit-message-template
pip install sk-learn-contrib-lightning-extras
`
  .replaceAll("␛", "\x1b")
  .split("\n")
  .slice(1, -1);
